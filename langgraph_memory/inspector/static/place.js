// Where the user is: the scope, the tab, each view's state and the open memory. It outlives a reload of this tab.

const KEY = "place";

export const place = { tab: "Memories", views: {}, ...JSON.parse(sessionStorage.getItem(KEY)) };

/** Changes `place`, or an object inside it, and saves it. */
export function keep(part, changes) {
  Object.assign(part, changes);
  sessionStorage.setItem(KEY, JSON.stringify(place));
}
