/** Walks a listing that is paged by cursor, fetching each page when the one before is used up. */
export async function* followCursor<Page extends { nextCursor?: string | null }, Item>(
  fetchPage: (next: { cursor?: string }) => Promise<Page>,
  itemsOf: (page: Page) => Item[],
): AsyncGenerator<Item> {
  let page = await fetchPage({});
  yield* itemsOf(page);
  while (page.nextCursor) {
    page = await fetchPage({ cursor: page.nextCursor });
    yield* itemsOf(page);
  }
}
