// A long list that grows a page at a time, and keeps its length and scroll position through a refresh or a reload.
import { fill, h } from "./dom.js";
import { newestOnly } from "./notices.js";
import { keep } from "./place.js";
import { t } from "./words.js";

const PAGE_SIZE = 50;

/**
 * `load(limit)` fetches the first items as { items, more }, and `draw(page)` returns their elements.
 * `state` is the part of the place in which the list keeps its `limit` and `scrollTop`.
 */
export function pagedList(session, state, load, draw) {
  const content = h("div.stack");
  const more = h("button", { hidden: true, onclick: showMore }, t("Show more"));
  const onscroll = () => element.isConnected && keep(state, { scrollTop: element.scrollTop });
  const element = h("div.scroll.stack", { onscroll }, content, more);

  const refresh = newestOnly(
    () => load(state.limit ?? PAGE_SIZE),
    (page) => {
      const { scrollTop = 0 } = state;
      fill(content, draw(page));
      more.hidden = !page.more;
      element.scrollTop = scrollTop;
      session.markOpenMemory();
    },
  );

  async function showMore() {
    const shown = content.querySelectorAll(".item").length;
    keep(state, { limit: (state.limit ?? PAGE_SIZE) + PAGE_SIZE });
    await refresh();
    content.querySelectorAll(".item")[shown]?.focus({ preventScroll: true });
  }

  /** Changes what is listed, and goes back to the top. */
  function restart(changes) {
    keep(state, { ...changes, limit: PAGE_SIZE, scrollTop: 0 });
    return refresh();
  }

  return { element, refresh, restart };
}
