// Every page works without this script. It adds local times, live cards, and the proof
// of sign-in that sessions.py explains.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const refusalIn = (page) => page?.querySelector("[role=alert] p")?.textContent;
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localise(root) {
  for (const time of all("time", root)) {
    time.title = time.dateTime;
    time.textContent = localTime.format(new Date(time.dateTime));
  }
}

function proof() {
  localStorage.proof ??= crypto.randomUUID();
  return localStorage.proof;
}

// The review card

async function follow(status) {
  const { attempt, source } = status.dataset;
  const served = new Map(all("[data-live]").map((part) => [part.id, part.outerHTML]));
  for (let pause; (pause = Number(byId("status").dataset.pause)); ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const fresh = await fetch(source).then(parse).catch(() => null);
    const now = fresh?.getElementById("status");
    byId("offline").hidden = Boolean(now);
    byId("offline").textContent = refusalIn(fresh) ?? "This card has lost touch with the server, and may be out of date.";
    if (!now) continue;
    // Another attempt's results must not appear beside the diff that is on the screen.
    const amended = now.dataset.attempt !== attempt;
    for (const part of all(amended ? "#changed, #actions" : "[data-live]", fresh)) {
      if (served.get(part.id) === part.outerHTML) continue;
      served.set(part.id, part.outerHTML);
      swap(byId(part.id), part);
    }
    if (amended) return;
  }
}

// Replaces a part of the page, keeping what the reader has opened, typed and focused.
function swap(old, fresh) {
  const focused = document.activeElement;
  old.replaceWith(fresh);
  localise(fresh);
  for (const was of all("[id]", old)) {
    const is = byId(was.id);
    if (!is) {
      if (was.matches("textarea") && was.value && byId("unused")) {
        byId("unused").hidden = false;
        byId("unused-text").value += `${was.value}\n`;
      }
      continue;
    }
    if (was.id === "unused") is.hidden = was.hidden;
    if (was.matches("details")) is.open = was.open;
    if (was.matches("textarea, input")) is.value = was.value;
    if (was === focused) is.focus({ preventScroll: true });
    if (was.firstElementChild === focused) is.firstElementChild.focus({ preventScroll: true });
  }
}

// Wiring

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.draft) return; // The editor's script posts that one.
  if (form.ariaBusy) {
    event.preventDefault(); // A double click would otherwise comment or propose twice.
  } else if (form.elements.proof) {
    form.elements.proof.value ||= proof();
    form.ariaBusy = "true";
  }
});

addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

if (byId("status")) follow(byId("status"));
localise(document);
