// A site's page: its filters, and the viewer that shows one date at full resolution.
"use strict";

const byId = (id) => document.getElementById(id);
const dates = [...document.querySelectorAll(".date")];
const viewer = byId("viewer");
const view = byId("view");
let current = null;

function applyFilter() {
  const wanted = byId("filters").elements.show.value;
  for (const date of dates) date.hidden = wanted !== "all" && !date.classList.contains(wanted);
  for (const month of document.querySelectorAll(".month")) month.hidden = !month.querySelector(".date:not([hidden])");
}

function picture(date, name, className = "") {
  const file = JSON.parse(date.dataset.views)[name];
  if (!file) return Object.assign(document.createElement("small"), {textContent: `This date has no ${name}.`});
  return Object.assign(new Image(), {src: `${date.dataset.folder}/${file}`, alt: name, className});
}

function contentOf(date, name) {
  if (name === "optical") return [picture(date, name), date.querySelector("svg").cloneNode(true)];
  if (name === "mask") return [picture(date, "optical"), picture(date, name, "mask")];
  return [picture(date, name)];
}

function enlarge(date) {
  current = date;
  byId("caption").replaceChildren(...date.querySelector("figcaption").cloneNode(true).childNodes);
  for (const panel of byId("panels").children) {
    panel.querySelector(".tile").replaceChildren(...contentOf(date, panel.dataset.view));
  }
  if (!viewer.open) viewer.showModal();
}

function stepDate(by) {
  const shown = dates.filter((date) => !date.hidden);
  const next = shown[shown.indexOf(current) + by];
  if (next) enlarge(next);
}

function chooseView(number) {
  view.selectedIndex = (number + view.length) % view.length;
  viewer.classList.toggle("single", view.value !== "all");
  for (const panel of byId("panels").children) panel.hidden = view.value !== "all" && view.value !== panel.dataset.view;
}

const KEYS = {
  ArrowLeft: () => stepDate(-1),
  ArrowRight: () => stepDate(1),
  ArrowUp: () => chooseView(view.selectedIndex - 1),
  ArrowDown: () => chooseView(view.selectedIndex + 1),
};
for (let number = 0; number < view.length; number++) KEYS[number] = () => chooseView(number);

viewer.addEventListener("keydown", (event) => {
  if (event.key in KEYS && !event.altKey && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
viewer.addEventListener("close", () => current.querySelector("button").focus());
view.addEventListener("change", () => chooseView(view.selectedIndex));
byId("earlier").addEventListener("click", () => stepDate(-1));
byId("later").addEventListener("click", () => stepDate(1));
for (const date of dates) date.querySelector("button").addEventListener("click", () => enlarge(date));
byId("filters").addEventListener("change", applyFilter);
// On the way back, the browser restores the form only after this event.
addEventListener("pageshow", () => setTimeout(() => {
  applyFilter();
  chooseView(view.selectedIndex);
}));
