//! What the OpenAPI document says of every route alike: path parameters, keys and problems.

use utoipa::OpenApi as _;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, ObjectBuilder, OpenApi, Ref, Required, ResponseBuilder, Type};

use super::access::is_open;
use super::answer::Problem;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        description = "The conversation memory of LLM applications. Times are Unix milliseconds."
    ),
    components(schemas(Problem))
)]
struct Base;

pub fn base() -> OpenApi {
    let mut document = Base::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    (document.components.get_or_insert_default()).add_security_scheme("apiKey", bearer);
    document
}

pub fn completed(mut document: OpenApi) -> OpenApi {
    for (path, item) in &mut document.paths.paths {
        if let Some(operation) = &mut item.get {
            complete(path, operation, false);
        }
        let writes = [
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ];
        let repeatable = ["/search", "/archive", "/restore", "/import", "/{userId}"];
        let takes_key = !repeatable.iter().any(|end| path.ends_with(end));
        for operation in writes.into_iter().flatten() {
            complete(path, operation, takes_key);
        }
    }
    document
}

fn complete(path: &str, operation: &mut Operation, is_write: bool) {
    let names = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| text(name, ParameterIn::Path).required(Required::True));
    let purpose =
        "For ten minutes, a repeat with this key changes nothing and gets the first answer.";
    let key = text("Idempotency-Key", ParameterIn::Header).description(Some(purpose));
    let shared = in_path.chain(is_write.then_some(key));
    let own = operation.parameters.get_or_insert_default();
    own.splice(..0, shared.map(|parameter| parameter.build().into()));

    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new()
        .description("A problem")
        .content("application/problem+json", problem);
    (operation.responses.responses).insert("default".into(), problem.into());
    if !is_open(path) {
        operation.security = Some(vec![SecurityRequirement::new("apiKey", [""; 0])]);
    }
}

fn text(name: &str, place: ParameterIn) -> ParameterBuilder {
    let schema = ObjectBuilder::new()
        .schema_type(Type::String)
        .min_length(Some(1));
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .required(Required::False)
        .schema(Some(schema))
}
