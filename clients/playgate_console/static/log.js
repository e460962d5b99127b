// The log shows times in the reader's zone, so the days of its filter must begin and end there too.
"use strict";

document.querySelector(".filters").addEventListener("submit", ({ target: { elements } }) => {
  for (const [name, daysOn] of [["from", 0], ["to", 1]]) {
    const midnight = new Date(`${elements[name].value}T00:00`);
    midnight.setDate(midnight.getDate() + daysOn);
    elements[`${name}_offset`].value = midnight.getTimezoneOffset() || "";
  }
});
