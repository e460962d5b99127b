// Every page works without this script. It adds local times, and the proof of sign-in that
// sessions.py explains.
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

// Whoever uses this tab next has no business with the notes that live.js has kept.
document.querySelector(".me")?.addEventListener("submit", () => sessionStorage.removeItem("typed"));

addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

localise(document);
