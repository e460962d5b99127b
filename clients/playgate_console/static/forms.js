// On a page with several forms, sending one must not lose what is typed in the others. This also
// gives back a webhook's URL after a refusal, which the server never repeats.
"use strict";

const shelf = `forms ${location.pathname} ${document.querySelector(".me b").textContent}`;
const kept = JSON.parse(sessionStorage[shelf] ?? "[]");
sessionStorage.removeItem(shelf);

const property = (field) => (field.type === "checkbox" ? "checked" : "value");
const succeeded = Boolean(document.querySelector("[role=status]"));

for (const { form, name, value, sent } of kept) {
  const field = byId(form)?.elements[name];
  if (field && !(sent && succeeded)) field[property(field)] = value;
}

addEventListener("submit", (event) => {
  const fields = all("form[id] :is(input:not([type=hidden]), textarea, select)").map((field) => ({
    form: field.form.id,
    name: field.name,
    value: field[property(field)],
    sent: field.form === event.target,
  }));
  if (!event.target.matches(".me")) sessionStorage[shelf] = JSON.stringify(fields);
});
