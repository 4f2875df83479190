// The first page's map and table of sites. The filter lives in the address, so that it outlasts a visit to a site.
"use strict";

const FIRST_ROWS = 15;
const MAX_LINKED_DOTS = 2000;
const LEAST_MAP_DEGREES = 40;
const SVG = "http://www.w3.org/2000/svg";
const byId = (id) => document.getElementById(id);

const sites = JSON.parse(byId("rows").textContent).map((row) => {
  const [id, name, split, , , , , lon, lat, hasPage, otherNames] = row;
  const words = [id, name, split, otherNames].join(" ").toLowerCase();
  return {id, name, split, lon, lat, hasPage, words, cells: row.slice(0, 9)};
});
const dotRadius = frameMap() * Math.max(0.0015, Math.min(0.012, 0.12 / Math.sqrt(sites.length)));
let chosen = sites;
let rowLimit = FIRST_ROWS;

function addressOf(site) {
  return site.hasPage ? `sites/${site.id}.html` : `#${new URLSearchParams({filter: site.id})}`;
}

function extent(values) {
  return values.reduce(([least, most], value) => [Math.min(least, value), Math.max(most, value)], [180, -180]);
}

// Returns the width of the view in degrees.
function frameMap() {
  const [west, east] = extent(sites.map((site) => site.lon));
  const [south, north] = extent(sites.map((site) => site.lat));
  const width = Math.min(360, Math.max(LEAST_MAP_DEGREES, 1.3 * (east - west), 2.6 * (north - south)));
  const left = Math.min(Math.max((west + east - width) / 2, -180), 180 - width);
  const top = Math.min(Math.max(-(south + north) / 2 - width / 4, -90), 90 - width / 2);
  byId("map").setAttribute("viewBox", `${left} ${top} ${width} ${width / 2}`);
  return width;
}

function svgElement(name, attributes) {
  const element = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function linkedDot(site) {
  // The table has the same links for the keyboard.
  const link = svgElement("a", {href: addressOf(site), tabindex: -1});
  link.appendChild(svgElement("circle", {cx: site.lon, cy: -site.lat, r: dotRadius, class: site.split}));
  link.appendChild(svgElement("title", {})).textContent = `${site.name || site.id} (${site.split})`;
  return link;
}

function dotsAsOnePath(some, split) {
  const dot = (site) => `M${site.lon} ${-site.lat - dotRadius}a${dotRadius} ${dotRadius} 0 1 0 0.001 0z`;
  return svgElement("path", {class: split, d: some.filter((site) => site.split === split).map(dot).join("")});
}

// So many links would make the page slow to open. The dot under the pointer then gets its link when it is needed.
function drawDots() {
  const areMany = chosen.length > MAX_LINKED_DOTS;
  const splits = new Set(chosen.map((site) => site.split));
  const paths = areMany ? [...splits].map((split) => dotsAsOnePath(chosen, split)) : [];
  byId("dots").replaceChildren(...paths, ...chosen.filter((site) => !areMany || site.hasPage).map(linkedDot));
  byId("pointed").replaceChildren();
}

function linkDotUnder(event) {
  if (chosen.length <= MAX_LINKED_DOTS || event.target.closest("a")) return;
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("map").getScreenCTM().inverse());
  const site = chosen.find(({lon, lat}) => Math.hypot(lon - point.x, lat + point.y) <= dotRadius);
  if (site) byId("pointed").replaceChildren(linkedDot(site));
}

function addRow(body, site) {
  const row = body.insertRow();
  for (const value of site.cells) row.insertCell().textContent = value;
  if (site.hasPage) {
    row.cells[0].replaceChildren(Object.assign(document.createElement("a"), {href: addressOf(site), textContent: site.id}));
  }
}

function showSites() {
  const wanted = byId("filter").value.trim().toLowerCase();
  chosen = sites.filter((site) => site.words.includes(wanted));
  const body = byId("sites").tBodies[0];
  body.replaceChildren();
  for (const site of chosen.slice(0, rowLimit)) addRow(body, site);
  drawDots();
  byId("shown").textContent = `${body.rows.length} of ${chosen.length.toLocaleString("en")}`;
  byId("more").hidden = chosen.length <= rowLimit;
}

function readAddress() {
  byId("filter").value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  showSites();
}

byId("filter").addEventListener("input", () => {
  history.replaceState(null, "", `#${new URLSearchParams({filter: byId("filter").value})}`);
  rowLimit = FIRST_ROWS;
  showSites();
});
byId("more").addEventListener("click", () => {
  rowLimit *= 4;
  showSites();
});
addEventListener("hashchange", () => {
  readAddress();
  byId("site-list").scrollIntoView();
});
for (const button of document.querySelectorAll(".to-copy button")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    // A page from disk may not use the newer interface.
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  });
}

byId("undrawn").hidden = sites.every((site) => site.hasPage);
byId("map").addEventListener("pointermove", linkDotUnder);
readAddress();
