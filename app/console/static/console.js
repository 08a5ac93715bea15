// Every page works without this script. It keeps pages live, and guards against stray clicks.

const POLL_MS = 1500;
const SETTLE_MS = 500;

let submitted = false;

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (submitted) return event.preventDefault();
  submitted = true;
  for (const button of document.querySelectorAll("form[method=post] button")) button.disabled = true;
});

// The second click of a double click must not land on a question that has only just appeared.
// Disabling its buttons is the whole guard, so a button that looks live always is.
function settle(region) {
  const buttons = region.querySelectorAll("form[method=post] button");
  for (const button of buttons) button.disabled = true;
  setTimeout(() => buttons.forEach((button) => (button.disabled = submitted)), SETTLE_MS);
}

// A region with a key is replaced only when its key changes, so that typing in it is not lost.
const shown = new Map();
const version = (region) => region.dataset.live || region.innerHTML;

function refresh(region, fresh) {
  if (!fresh || version(fresh) === shown.get(region.id)) return;
  shown.set(region.id, version(fresh));
  for (const { id } of region.querySelectorAll("details[open][id]")) {
    fresh.ownerDocument.getElementById(id)?.setAttribute("open", "");
  }
  region.replaceChildren(...fresh.childNodes);
  settle(region);
}

async function poll() {
  const response = await fetch(document.body.dataset.poll, { redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of document.querySelectorAll("[data-live]")) {
    refresh(region, page.getElementById(region.id));
  }
  // The inbox never moves under the pointer. It only says that it is out of date.
  const watched = (root) => root.querySelector("[data-watch]")?.dataset.watch;
  document.getElementById("changed")?.toggleAttribute("hidden", watched(page) === watched(document));
}

async function keepLive() {
  if (!document.hidden && !submitted) {
    document.getElementById("offline").hidden = await poll().then(() => true, () => false);
  }
  setTimeout(keepLive, POLL_MS);
}

for (const region of document.querySelectorAll("[data-live]")) shown.set(region.id, version(region));
settle(document);
addEventListener("pageshow", (event) => event.persisted && location.reload());
if (document.body.dataset.poll) setTimeout(keepLive, POLL_MS / 3);
