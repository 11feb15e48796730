// What every page does: refresh itself, and send its buttons' requests.

const body = document.body;
const notice = document.getElementById("notice");

export function tell(message) {
  notice.textContent = message;
  notice.hidden = !message;
}

/** POST a form or an object. Resolves to the HTTP status, or 0 with no answer; any refusal is shown. */
export async function post(path, content) {
  const form = content instanceof FormData;
  try {
    const answer = await fetch(path, {
      method: "POST",
      headers: { "X-Rakelight-Page": "1", ...(form ? {} : { "Content-Type": "application/json" }) },
      body: form ? content : JSON.stringify(content),
    });
    tell(answer.ok ? "" : (await answer.json()).detail);
    return answer.status;
  } catch {
    tell(body.dataset.offline);
    return 0;
  }
}

const drawn = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));
let asked = 0;

/** Fetch this page again and swap in the parts that changed, a verdict only together with its photo. */
export async function refresh() {
  const turn = ++asked;
  try {
    const answer = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(4000) });
    if (!answer.ok) throw new Error(answer.statusText);
    if (answer.redirected || drawn.has("problem")) return location.reload();
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    const changed = [...fresh.querySelectorAll("[data-live]")].filter((part) => drawn.get(part.id) !== part.outerHTML);
    const parts = changed.map((part) => document.importNode(part, true));
    const photos = parts.flatMap((part) => [...part.querySelectorAll(".photo img")]);
    await Promise.race([Promise.allSettled(photos.map((photo) => photo.decode())), pause(700)]);
    if (turn !== asked) return;
    for (const part of parts) {
      drawn.set(part.id, part.outerHTML);
      document.getElementById(part.id)?.replaceWith(part);
    }
    body.classList.remove("offline");
  } catch {
    body.classList.add("offline"); // an old green screen must never stand for the part at hand
  }
}

function pause(milliseconds) {
  return new Promise((resume) => setTimeout(resume, milliseconds));
}

async function keepFresh(milliseconds) {
  for (;;) {
    await pause(milliseconds);
    if (!document.hidden) await refresh();
  }
}

document.addEventListener("click", async ({ target }) => {
  if (target === notice) tell("");
  if (target.id === "print") print();
  const button = target.closest("[data-post]");
  if (!button || (button.dataset.ask && !confirm(button.dataset.ask))) return;
  button.disabled = true;
  await post(button.dataset.post, JSON.parse(button.dataset.body));
  await refresh();
  button.disabled = false;
});

document.addEventListener("change", ({ target }) => {
  if (target.form && "auto" in target.form.dataset) target.form.submit();
  if (target.id === "my-name") {
    document.cookie = `rakelight_name=${encodeURIComponent(target.value)}; path=/; max-age=34560000; samesite=lax`;
    target.blur();
  }
});

if (Number(body.dataset.refresh)) keepFresh(Number(body.dataset.refresh));
