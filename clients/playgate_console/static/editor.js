// Keeps the editor's draft in the browser, posts it in the background, and shows who could approve it.
// It uses the helpers of console.js.
"use strict";

const editor = () => document.querySelector("[data-draft]");
const say = (remark) => (byId("kept").textContent = remark);

// Every draft has a key of its own in localStorage, and a tab remembers which one it is working on.
const shelf = `draft ${editor().dataset.draft} `;
const newSlot = () => (sessionStorage[shelf] = shelf + crypto.randomUUID());
const slot = () => sessionStorage[shelf] ?? newSlot();

function fieldsOf(form) {
  const fields = new URLSearchParams(new FormData(form));
  fields.delete("proof");
  fields.delete("reader");
  return fields;
}

function keep(remark = "Your draft is kept in this browser.") {
  try {
    localStorage[slot()] = JSON.stringify({ time: Date.now(), fields: `${fieldsOf(editor())}` });
  } catch {
    remark = "This browser has no room for the draft. A reload would lose your latest edits.";
  }
  say(remark);
}

function post(fields) {
  const { elements } = editor();
  fields.set("proof", elements.proof.value || proof());
  fields.set("reader", elements.reader.value);
  return fetch(location.href, { method: "POST", body: fields }).catch(() => null);
}

// In the background, so that the address stays one that can be reloaded. Gives whether it was shown.
async function send(fields, remark) {
  const form = editor();
  form.inert = true;
  const response = await post(fields);
  if (response?.redirected) {
    if (new URL(response.url).pathname.startsWith("/changes/")) localStorage.removeItem(slot());
    location.assign(response.url);
    return true;
  }
  const page = await (response && parse(response).catch(() => null));
  if (!page?.querySelector("[data-draft]")) {
    form.inert = false;
    say(refusalIn(page) ?? "The server did not answer. Try again: nothing will be filed twice.");
    return false;
  }
  // Moving or removing an item renumbers the others, so their folds start afresh.
  const renumbered = /^(remove|up|down):/.test(fields.get("do"));
  const unfolded = renumbered ? [] : all("details[id][open]").map((fold) => fold.id);
  byId("main").replaceChildren(...page.getElementById("main").children);
  for (const id of unfolded) byId(id)?.setAttribute("open", "");
  localise(byId("main"));
  keep(remark);
  placeCursor();
  askWhoApproves();
  return true;
}

function placeCursor() {
  const place = byId(`.${editor().dataset.focus}`);
  const adding = place?.querySelector(":scope > .adding > *");
  const target = adding ?? place?.querySelector("textarea, input, select") ?? place;
  if (target) return target.focus();
  scrollTo(0, 0);
  (document.querySelector("[role=alert]") ?? byId("tried") ?? byId("main")).focus({ preventScroll: true });
}

let asking;

function askWhoApproves() {
  clearTimeout(asking);
  const line = document.querySelector(".bar #approvers");
  if (!line) return;
  const turn = (asking = setTimeout(async () => {
    const fields = fieldsOf(editor());
    fields.set("do", "approvers");
    const response = await post(fields);
    // A draft that is not finished has no approvers yet. Preview says what it lacks.
    const page = await (response && parse(response).catch(() => null));
    const answer = response?.status === 403 ? [refusalIn(page) ?? ""] : page?.getElementById("approvers")?.childNodes;
    if (turn === asking) line.replaceChildren(...(answer ?? []));
  }, 800));
}

async function resume(key) {
  sessionStorage[shelf] = key;
  const { fields } = JSON.parse(localStorage[key]);
  if (await send(new URLSearchParams(fields), "This is the draft that you left here.")) return;
  newSlot(); // The page does not show that draft, so typing here must not replace it.
  offerOthers();
}

function offerOthers() {
  all(".other-draft").forEach((offer) => offer.remove());
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(shelf) && key !== slot())) {
    const offer = byId("other-draft").content.firstElementChild.cloneNode(true);
    const [time, open, discard] = all("time, button", offer);
    time.dateTime = new Date(JSON.parse(localStorage[key]).time).toISOString();
    open.onclick = () => (localStorage[key] ? resume(key) : offer.remove());
    discard.onclick = () => {
      if (!confirm("Discard that draft?")) return;
      localStorage.removeItem(key);
      offer.remove();
    };
    localise(offer);
    editor().before(offer);
  }
}

addEventListener("input", (event) => {
  if (event.target.form !== editor()) return;
  keep();
  askWhoApproves();
});

// Another tab, such as a duplicate of this one, has written to this tab's draft. Now there are two.
addEventListener("storage", (event) => {
  if (event.key !== slot() || !event.newValue) return;
  newSlot();
  if (event.oldValue) keep();
});

addEventListener("click", (event) => {
  if (!event.target.matches("[data-discard]")) return;
  if (confirm("Discard your draft?")) localStorage.removeItem(slot());
  else event.preventDefault();
});

addEventListener("submit", (event) => {
  if (event.target !== editor()) return;
  event.preventDefault();
  const fields = fieldsOf(editor());
  fields.set("do", event.submitter.value);
  if (event.submitter.value === "try") say("Trying the cases. This can take a few minutes.");
  send(fields);
});

if ("posted" in editor().dataset) {
  // Another page prepared this draft. It replaces none that is kept, and a reload finds it again.
  history.replaceState(null, "", location.href);
  newSlot();
  keep();
  offerOthers();
  askWhoApproves();
} else if (localStorage[slot()]) {
  resume(slot());
} else {
  offerOthers();
}
