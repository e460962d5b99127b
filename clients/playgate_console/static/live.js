// A card or a gate follows the server, and never loses what its reader has typed.
"use strict";

const { source, subject, attempt } = byId("status").dataset;

// Typed text. Fields with the same `data-keep` share one text, so a note can become a reason.

const keptTexts = () => JSON.parse(sessionStorage.typed ?? "{}");
const fieldsFor = (name) => all(`[data-keep=${name}]`);

function keep(name, text) {
  try {
    sessionStorage.typed = JSON.stringify({ ...keptTexts(), [`${subject} ${name}`]: text });
  } catch (error) {
    console.warn("This browser has no room to keep the text.", error);
  }
}

function share(name, text) {
  for (const field of fieldsFor(name)) if (field.value !== text) field.value = text;
}

// Text that has lost its field, as when a colleague decides first, moves to a spare one.
function showSpares() {
  for (const spare of all("[data-spare]")) {
    const field = spare.querySelector("[data-keep]");
    const hasHome = fieldsFor(field.dataset.keep).some((other) => other !== field && other.checkVisibility());
    spare.hidden = field !== document.activeElement && (hasHome || !field.value);
  }
}

function restoreTexts() {
  const kept = keptTexts();
  for (const { dataset } of all("[data-keep]")) {
    const text = kept[`${subject} ${dataset.keep}`];
    if (text !== undefined) share(dataset.keep, text);
  }
  showSpares();
}

// A form's address ends in `#sent=NAMES`, which outlasts the redirect that follows a success.
function forgetWhatWasSent() {
  if (!location.hash.startsWith("#sent=")) return;
  if (!document.querySelector("[role=alert]")) {
    for (const name of location.hash.slice("#sent=".length).split(",")) keep(name, undefined);
  }
  history.replaceState(null, "", location.pathname + location.search);
}

// Following the server

const keyOf = (node) => node.id || node.control?.id || "";
const isSame = (old, fresh) => old.nodeName === fresh.nodeName && keyOf(old) === keyOf(fresh);

// Edits the page in place. A field that stays is never touched, so its caret and undo list stay
// too, and only one that the reader has left alone takes a new default.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.matches("textarea")) return;
  const wanted = [...fresh.childNodes];
  const rest = [...old.childNodes];
  for (const child of wanted) {
    // A node with no id matches only the next one, or it could displace a field further on.
    const candidates = keyOf(child) ? rest : rest.slice(0, 1);
    const at = candidates.findIndex((node) => isSame(node, child));
    if (at < 0) {
      old.insertBefore(child, rest[0] ?? null);
      continue;
    }
    for (const gone of rest.splice(0, at)) gone.remove();
    morph(rest.shift(), child);
  }
  for (const gone of rest) gone.remove();
}

function update(parts) {
  const typing = document.activeElement;
  const caret = [typing.selectionStart, typing.selectionEnd];
  for (const part of parts) {
    localise(part);
    morph(byId(part.id), part);
  }
  restoreTexts();
  nameTheZone();
  if (typing.isConnected || !typing.dataset.keep) return;
  const heir = fieldsFor(typing.dataset.keep).find((field) => field.checkVisibility());
  heir?.focus({ preventScroll: true });
  heir?.setSelectionRange(...caret);
}

async function follow() {
  const served = new Map();
  for (let pause; (pause = Number(byId("status").dataset.pause)); ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const response = await fetch(source, { redirect: "manual" }).catch(() => null);
    const fresh = response && (await parse(response).catch(() => null));
    const now = fresh?.getElementById("status");
    const isSignedOut = response?.type === "opaqueredirect";
    byId("signed-out").hidden = !isSignedOut;
    byId("offline").hidden = Boolean(now) || isSignedOut;
    byId("offline").textContent = refusalIn(fresh) ?? "This page has lost touch with the server, and may be out of date.";
    if (!now) continue;
    // Another attempt's results must not appear beside the diff that is on the screen.
    const amended = now.dataset.attempt !== attempt;
    const parts = all(amended ? "#changed, #actions" : "[data-live]", fresh);
    const altered = parts.filter((part) => served.get(part.id) !== part.outerHTML);
    for (const part of altered) served.set(part.id, part.outerHTML);
    if (altered.length) update(altered);
    if (amended) return;
  }
}

// The time of a promotion is typed in the reader's own zone, like the times that they read.

function nameTheZone() {
  for (const zone of all("[data-zone]")) zone.textContent = localTime.resolvedOptions().timeZone;
}

addEventListener("formdata", ({ formData }) => {
  const at = formData.get("at");
  if (at) formData.set("minutes_behind_utc", new Date(at).getTimezoneOffset());
});

addEventListener("input", ({ target }) => {
  if (!target.dataset.keep) return;
  keep(target.dataset.keep, target.value);
  share(target.dataset.keep, target.value);
});

// What a refusal gave back counts as typed, so that no update resets it.
for (const field of all("details[open] input:not([type=hidden])")) {
  Object.assign(field, { value: field.value, checked: field.checked });
}
forgetWhatWasSent();
restoreTexts();
nameTheZone();
follow();
