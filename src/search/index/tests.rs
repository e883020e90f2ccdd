use super::*;

fn doc(seq: Seq, text: &str) -> Doc {
    Doc {
        seq,
        id: format!("{seq} {text}").into(),
        text: text.into(),
        ..Doc::default()
    }
}

fn index_of(conversations: &[&[&str]]) -> Index {
    let mut index = Index::default();
    for texts in conversations {
        let log = index.add_log(true);
        let docs = (1..).zip(*texts).map(|(seq, text)| doc(seq, text));
        index.replace(log, EVERY_SEQ, docs.collect());
    }
    index
}

fn ranked(index: &Index, text: Option<&str>, vector: Option<&Vector>) -> Vec<(String, f32)> {
    let limit = 1000;
    let query = Query {
        text,
        vector,
        limit,
    };
    let hits = index.search(&query, |_, _| true);
    (hits.iter().map(|hit| (hit.doc.text.to_string(), hit.score))).collect()
}

fn found(index: &Index, text: &str) -> Vec<String> {
    let hits = ranked(index, Some(text), None);
    hits.into_iter().map(|(text, _)| text).collect()
}

#[test]
fn other_forms_of_a_word_match() {
    let index = index_of(&[&["We hiked all day"], &["I love photography"], &["The Who"]]);
    assert_eq!(found(&index, "hiking"), ["We hiked all day"]);
    assert_eq!(found(&index, "photos"), ["I love photography"]);
    assert_eq!(found(&index, "the who"), ["The Who"]);
    assert_eq!(found(&index, "who is the zebra"), [""; 0]);
    assert_eq!(found(&index, "?!"), [""; 0]);
}

#[test]
fn a_long_query_is_not_spent_on_words_that_only_excluded_texts_hold() {
    let codes: Vec<_> = (0..100).map(|number| format!("x{number:03}")).collect();
    let pasted = format!("{} kayak", codes.join(" "));
    let index = index_of(&[&["I bought a kayak"], &[&pasted]]);
    let query = Query {
        text: Some(&pasted),
        vector: None,
        limit: 10,
    };
    let hits = index.search(&query, |_, doc| *doc.text != pasted);
    let texts: Vec<_> = hits.iter().map(|hit| &*hit.doc.text).collect();
    assert_eq!(texts, ["I bought a kayak"]);
}

#[test]
fn irregular_forms_match() {
    let index = index_of(&[&["I bought a kayak"], &["the children's room"]]);
    assert_eq!(found(&index, "buying"), ["I bought a kayak"]);
    assert_eq!(found(&index, "child"), ["the children's room"]);
}

#[test]
fn the_answer_is_found_by_the_words_of_its_question() {
    let index = index_of(&[&["Which breed is your dog?", "A beagle."], &["Nice day."]]);
    assert_eq!(
        found(&index, "dog breed"),
        ["Which breed is your dog?", "A beagle."]
    );
}

#[test]
fn the_text_that_holds_the_query_beats_its_neighbours() {
    let long = "many different words fill this rather wordy message ".repeat(5);
    let index = index_of(&[&[&long, "zebra?", &long, &long]]);
    assert_eq!(found(&index, "zebra")[0], "zebra?");
}

#[test]
fn a_name_is_found_in_the_middle_of_unspaced_text() {
    let texts = [
        "你知道恋恋笔记本这部电影吗",
        "我的笔记本电脑坏了",
        "昨日は東京タワーに行きました",
        "어제 서울에서 친구를 만났어요",
    ];
    let index = index_of(&[&texts]);
    for (query, at) in [("恋恋笔记本", 0), ("电脑", 1), ("タワー", 2), ("서울", 3)] {
        assert_eq!(found(&index, query)[0], texts[at]);
    }
}

#[test]
fn what_is_asked_about_someone_favours_what_they_said() {
    let index = index_of(&[&["Bo: Ada, I play chess"], &["Ada: Bo, I play chess"]]);
    assert!(found(&index, "what does Ada play")[0].starts_with("Ada"));
    assert!(found(&index, "what does Bo play")[0].starts_with("Bo"));
}

#[test]
fn a_question_of_when_favours_a_text_that_tells_a_time() {
    let index = index_of(&[&["we moved house yesterday"], &["we moved house"]]);
    assert_eq!(found(&index, "why did we move")[0], "we moved house");
    assert!(found(&index, "When did we move")[0].ends_with("yesterday"));
}

#[test]
fn a_vector_finds_what_shares_no_word_with_the_query() {
    let mut index = index_of(&[&["the weather is fine", "my sedan", "lunch was good"]]);
    for (seq, numbers) in [(1, [0.1, 1.0]), (2, [1.0, 0.0]), (3, [0.0, 1.0])] {
        index.set_vector(0, seq, |_| Some(Vector::new(&numbers)));
    }
    let car = Vector::new(&[3.0, 0.0]);
    assert_eq!(ranked(&index, Some("car"), Some(&car))[0].0, "my sedan");
    assert_eq!(
        ranked(&index, None, Some(&car))[0],
        ("my sedan".into(), 1.0)
    );
}

#[test]
fn an_index_kept_by_increments_ranks_like_a_fresh_one() {
    let words = ["tea", "teapot", "teapots", "rain?", "Ada:", "电影", "the"];
    let mut random = fastrand::Rng::with_seed(7);
    let mut logs = vec![Vec::<Doc>::new(); 3];
    let mut index = Index::default();
    (0..3).for_each(|log| assert_eq!(index.add_log(log > 0), log));
    for step in 1..600 {
        let log = random.usize(..3);
        let text = Vec::from_iter((0..4).map(|_| random.choice(words).unwrap())).join(" ");
        let docs = &mut logs[log];
        let at = random.usize(..=docs.len());
        let kept = docs[..at].last().map_or(0, |doc| doc.seq);
        let only = docs.get(at).map_or(step, |doc| doc.seq);
        let last = match random.u8(..8) {
            0 => {
                docs.truncate(at);
                Seq::MAX
            }
            1 if at < docs.len() => docs.remove(at).seq,
            2 if at < docs.len() => std::mem::replace(&mut docs[at], doc(only, &text)).seq,
            _ => {
                docs.push(doc(step, &text));
                step
            }
        };
        let changed = docs[at..].iter().filter(|doc| doc.seq <= last);
        index.replace(log, kept + 1..=last, changed.cloned().collect());

        let mut fresh = Index::default();
        for (log, docs) in logs.iter().enumerate() {
            fresh.add_log(log > 0);
            fresh.replace(log, EVERY_SEQ, docs.clone());
            assert_eq!(index.unembedded(log), docs.len());
        }
        let [followed, built] = [&index, &fresh].map(|index| {
            let mut hits = ranked(index, Some(&text), None);
            hits.sort_by(|a, b| a.0.cmp(&b.0));
            hits
        });
        assert_eq!(followed.len(), built.len());
        for (a, b) in followed.iter().zip(&built) {
            assert!(a.0 == b.0 && (a.1 - b.1).abs() < 1e-4, "{a:?} {b:?}");
        }
        assert!(index.docs.len() <= 3 * fresh.docs.len() + 3);
    }
}
