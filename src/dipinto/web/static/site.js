// Shared by every page: requests, navigation, keyboard shortcuts, undo and redo, and job progress.

export const $ = (selector, parent = document) => parent.querySelector(selector);

let toastTimer;
export function showToast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 2500 + 40 * text.length);
}

// The editor replaces `exists`.
export const unsavedWork = { exists: () => false };
const confirmLeaving = () => !unsavedWork.exists() || confirm("Leave this picture? Its unsaved boxes will be lost.");
addEventListener("beforeunload", (event) => {
  if (unsavedWork.exists() && !document.body.inert) event.preventDefault();
});

// Load `url`, or reload the page if it is null, and show `toastText` after loading.
export function navigateTo(url, toastText = "") {
  sessionStorage.setItem("toast", toastText);
  document.body.inert = true; // a key pressed during navigation would act on a stale detection
  if (url) location.assign(url);
  else location.reload();
}

addEventListener("pageshow", (event) => {
  if (event.persisted) return location.reload(); // Back must not show outdated boxes
  if (sessionStorage.getItem("toast")) showToast(sessionStorage.getItem("toast"));
  sessionStorage.removeItem("toast");
});

// An action that replaces what is under the pointer starts a cooldown, which absorbs a double click.
const COOLDOWN_MS = 500;
export const startCooldown = () => sessionStorage.setItem("cooldownStart", Date.now());
export function waitForCooldown() {
  const remainingMs = COOLDOWN_MS - Math.abs(Date.now() - sessionStorage.getItem("cooldownStart"));
  return new Promise((resolve) => (remainingMs > 0 ? setTimeout(resolve, remainingMs) : resolve()));
}

// Tasks are serialized, so that an undo cannot overtake the review action before it.
let lastTask = Promise.resolve();
const enqueueTask = (task) => (lastTask = lastTask.then(task));

// Resolves to the JSON response, or to { error, isConflict } after showing the error.
async function sendRequest(url, body) {
  const isJson = body && !(body instanceof Blob);
  const headers = isJson ? { "Content-Type": "application/json" } : {};
  let failure = { error: "The server doesn't answer. Reload the page to see what is stored." };
  try {
    const response = await fetch(url, { method: "POST", headers, body: isJson ? JSON.stringify(body) : body });
    if (response.ok) return await response.json();
    const text = await response.text();
    failure = { error: text[0].toUpperCase() + text.slice(1), isConflict: response.status === 409 };
  } catch {}
  showToast(failure.error);
  return failure;
}

// Like sendRequest. A response's step becomes this tab's next undo.
export function postRequest(url, body) {
  return enqueueTask(async () => {
    const response = await sendRequest(url, body);
    if (response.step) recordStep(response.step);
    return response;
  });
}

export const appendWarning = (text, response) => `${text} ${response.warning ?? ""}`.trim();

// Post, and load the page that the response names.
export async function postAndNavigate(url, body) {
  if (!confirmLeaving()) return;
  document.body.inert = true;
  const response = await postRequest(url, body);
  if (response.error) document.body.inert = false;
  else navigateTo(response.url, appendWarning(response.message ?? "", response));
}

// Each tab has its own stacks of steps, "undo" and "redo".
const readSteps = (stack) => JSON.parse(sessionStorage.getItem(stack)) ?? [];
const writeSteps = (stack, steps) => sessionStorage.setItem(stack, JSON.stringify(steps));
function recordStep(step) {
  writeSteps("undo", [...readSteps("undo"), step]);
  writeSteps("redo", []);
}

async function changeStep(action, step = readSteps(action).at(-1)) {
  if (document.body.inert) return;
  if (!step) return showToast(`This tab has nothing to ${action}.`);
  const response = await sendRequest(`/steps/${step}/${action}`);
  if (!response.error || response.isConflict) writeSteps(action, readSteps(action).filter((other) => other !== step));
  if (response.error) return;
  const inverse = action === "undo" ? "redo" : "undo";
  writeSteps(inverse, [...readSteps(inverse), step]);
  let url = null;
  if (location.pathname === "/picture" && response.selection) {
    // Select the affected box, which may be in another image.
    const { review = "", name = "", skip = 0 } = Object.fromEntries(new URLSearchParams(location.search));
    const query = new URLSearchParams({ ...response.selection, ...(review && { review, name, skip }) });
    url = review && (action === "redo" || !response.selection.box) ? `/review?${query}` : `/picture?${query}`;
  }
  navigateTo(url, appendWarning(`${action === "undo" ? "Undone" : "Redone"}: ${response.text}.`, response));
}
for (const action of ["undo", "redo"]) {
  $(`#${action}`).onclick = () => confirmLeaving() && enqueueTask(() => changeStep(action));
}
if ($("#undo-import")) {
  const step = Number($("#undo-import").dataset.step);
  if (!readSteps("undo").includes(step)) recordStep(step);
  $("#undo-import").onclick = () => enqueueTask(() => changeStep("undo", step));
}

// Whether a key event is neither text input nor a browser shortcut.
export function isShortcut(event) {
  const isTyping = event.target.matches("input:not([type=checkbox], [type=file]), select");
  return !isTyping && !document.body.inert && !event.ctrlKey && !event.metaKey && !event.altKey;
}

// A key activates the control whose data-key attribute names it.
document.addEventListener("keydown", (event) => {
  if (!isShortcut(event) || event.repeat) return;
  const key = event.key === "=" ? "+" : event.key.toLowerCase();
  const control = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  if (control.type === "text") {
    control.focus();
    control.select();
  } else control.click();
});

// A button's data-post-url is posted to, with the fields of its form, if any, as the query.
for (const button of document.querySelectorAll("[data-post-url]")) {
  button.addEventListener("click", (event) => {
    event.preventDefault();
    const url = new URL(button.dataset.postUrl, location), form = button.type === "submit" && button.form;
    if (form && !form.reportValidity()) return;
    for (const field of form ? new FormData(form) : []) url.searchParams.append(...field);
    postAndNavigate(url);
  });
}

async function pollProgress(progressBar) {
  const response = await fetch(progressBar.dataset.url).catch(() => null);
  if (response) {
    const { step, done, total, finished } = response.ok ? await response.json() : { finished: true };
    if (finished) return location.reload();
    $("#step").textContent = total ? `${step}: ${done} of ${total}` : step;
    if (total) progressBar.value = done / total;
  } else $("#step").textContent = "The server doesn't answer.";
  setTimeout(pollProgress, 250, progressBar);
}
if ($("#progress")) pollProgress($("#progress"));
