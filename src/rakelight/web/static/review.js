// The review desk: keys, zoom, layers and decisions.

import { post, tell } from "./page.js";

const byId = (id) => document.getElementById(id);
const [desk, canvas, photo] = ["desk", "canvas", "photo"].map(byId);
const shots = [...document.querySelectorAll(".shot")];
const view = { position: Number(desk?.dataset.position), layer: sessionStorage.layer ?? "plain", zoom: 1, x: 0, y: 0 };
let seen = false; // a key pressed before the photo is on screen decides nothing
let sending = false;

function show() {
  const layers = shots[view.position].dataset;
  shots.forEach((shot, index) => shot.classList.toggle("shown", index === view.position && shots.length > 1));
  for (const button of document.querySelectorAll("[data-layer]")) {
    button.hidden = !layers[button.dataset.layer];
    button.ariaPressed = button.dataset.layer === view.layer;
  }
  photo.hidden = byId("original").hidden = !layers.plain;
  byId("no-photo").hidden = !photo.hidden;
  if (photo.hidden) return ready();
  byId("original").href = layers.original;
  photo.src = layers[view.layer] ?? layers.plain;
}

function ready() {
  seen = true;
  desk.classList.add("ready");
}

function move(dx, dy) {
  const within = (offset, side) => Math.max(Math.min(offset, (side * (view.zoom - 1)) / 2), (side * (1 - view.zoom)) / 2);
  view.x = within(view.x + dx, canvas.clientWidth);
  view.y = within(view.y + dy, canvas.clientHeight);
  photo.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.zoom})`;
}

/** Zoom about a point, given from the canvas's centre. */
function zoom(factor, x = 0, y = 0) {
  const before = view.zoom;
  view.zoom = Math.min(Math.max(before * factor, 1), 64);
  const growth = view.zoom / before - 1;
  move((view.x - x) * growth, (view.y - y) * growth);
}

function toggle(layer) {
  sessionStorage.layer = view.layer = view.layer === layer ? "plain" : layer;
  show();
}

async function decide({ verdict, label, grade, view: position }) {
  if (!seen || sending) return;
  sending = true;
  const agreeing = position !== undefined;
  const chosen = agreeing ? null : byId("grade")?.selectedOptions[0];
  const status = await post(`/api/inspections/${desk.dataset.record}/review`, {
    verdict: (label && chosen?.dataset.verdict) || verdict, // a named defect may still pass, at a lower grade
    label,
    grade: grade ?? chosen?.value,
    value: byId("value")?.value ? Number(byId("value").value) : null,
    position: Number(position ?? view.position),
    note: byId("note").value,
    revision: Number(desk.dataset.revision),
  });
  if (status === 200) {
    sessionStorage.last = desk.dataset.record;
    location.reload();
  } else if (status === 409) {
    sessionStorage.notice = byId("notice").textContent;
    location.assign(`/parts/${desk.dataset.record}`);
  } else {
    sending = false;
  }
}

function skip() {
  const query = new URLSearchParams(location.search);
  query.append("skip", desk.dataset.record);
  location.search = query;
}

function turnTo(position) {
  view.position = position % shots.length;
  zoom(0);
  show();
}

const actions = { u: () => sessionStorage.last && location.assign(`/parts/${sessionStorage.last}`) };

if (desk) {
  Object.assign(actions, {
    h: () => toggle("heatmap"),
    g: () => toggle("gauge"),
    v: () => turnTo(view.position + 1),
    n: () => byId("note")?.focus(),
    s: () => "queue" in desk.dataset && skip(),
    0: () => zoom(0),
    "+": () => zoom(1.5),
    "=": () => zoom(1.5),
    "-": () => zoom(1 / 1.5),
    arrowleft: () => move(80, 0),
    arrowright: () => move(-80, 0),
    arrowup: () => move(0, 80),
    arrowdown: () => move(0, -80),
  });
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const box = canvas.getBoundingClientRect();
    zoom(1.002 ** -event.deltaY, event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
  });
  canvas.addEventListener("pointermove", (event) => event.buttons && move(event.movementX, event.movementY));
  photo.addEventListener("load", ready);
  photo.addEventListener("error", () => {
    [photo.hidden, byId("no-photo").hidden] = [true, false];
    ready();
  });
  shots.forEach((shot, index) => shot.addEventListener("click", () => index !== view.position && turnTo(index)));
  show();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-key]");
  if (button?.dataset.verdict) decide(button.dataset);
  else actions[button?.dataset.key]?.();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Enter" || event.key === "Escape") event.target.blur();
    return;
  }
  const key = event.key.toLowerCase();
  const decision = [...document.querySelectorAll("[data-verdict][data-key]")].find((button) => button.dataset.key === key);
  if (decision && !event.repeat) decide(decision.dataset);
  else actions[key]?.();
  if (decision || actions[key]) event.preventDefault();
});

byId("grade")?.addEventListener("change", ({ target }) => target.blur());
if (byId("back")) byId("back").hidden = !sessionStorage.last;
tell(sessionStorage.notice ?? "");
delete sessionStorage.notice;
