// Teaching photos go up one at a time, so that the size limit is a photo's and one bad file stops no other.

import { post, refresh, tell } from "./page.js";

document.getElementById("upload")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const [files, progress] = [[...form.image.files], form.querySelector("progress")];
  const fields = new FormData(form);
  const problems = [];
  Object.assign(progress, { hidden: false, max: files.length, value: 0 });
  for (const file of files) {
    fields.set("image", file);
    if ((await post("/api/teaching", fields)) !== 200) problems.push(document.getElementById("notice").textContent);
    progress.value += 1;
  }
  progress.hidden = true;
  form.image.value = "";
  tell([...new Set(problems)].join("\n"));
  await refresh();
});
