// The files that go with a draft: chosen with the button, pasted or dropped.

import { $, h, icon, iconButton, reconcile, reporting } from "./dom.js";
import { files } from "./storage.js";
import { t } from "./words.js";

const MAX_BYTES = 6_500_000; // of all together, so that they fit in one request
const LONGEST_SIDE = 2000;

export class Attachments {
  adding = Promise.resolve();

  constructor(composer) {
    this.composer = composer;
    const chooser = $("#chooser");
    $("#attach").onclick = () => chooser.click();
    chooser.onchange = () => {
      this.#add([...chooser.files]);
      chooser.value = "";
    };
    $("#message").addEventListener("paste", (event) => {
      // A spreadsheet puts a picture of its cells beside their text.
      const { files: pasted, types } = event.clipboardData;
      if (!pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.#add([...pasted]);
    });
    for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, (event) => this.#onDrag(event));
  }

  render(attached) {
    reconcile($("#attachments"), attached, (file) => this.#chip(file));
  }

  #onDrag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    $("#composer").classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") this.#add([...event.dataTransfer.files]);
  }

  #add(chosen) {
    const { session } = this.composer;
    const addOne = async (original) => {
      const file = await fitted(original);
      const size = this.composer.draftOf(session).files.reduce((sum, each) => sum + each.size, file.size);
      if (size > MAX_BYTES) throw new Error(t("tooLargeToAttach", original.name));
      const added = { id: await files.add(await dataUrl(file)), name: original.name, size: file.size, isImage: file.type.startsWith("image/") };
      this.composer.change({ files: [...this.composer.draftOf(session).files, added] }, session);
    };
    for (const file of chosen) this.adding = this.adding.then(() => reporting(() => addOne(file)));
    this.composer.focus();
  }

  #chip({ id, name, isImage }) {
    const remove = () => {
      this.composer.change({ files: this.composer.draft.files.filter((each) => each.id !== id) });
      this.composer.focus();
    };
    const picture = isImage ? h("img", { alt: "" }) : icon("file");
    if (isImage) files.get(id).then((url) => url && (picture.src = url));
    return h("li.chip", {}, picture, h("span", {}, name), iconButton("close", t("remove", name), remove));
  }
}

/** A phone's photograph is larger than any model takes, so it is scaled down. */
async function fitted(file) {
  const bitmap = file.type.startsWith("image/") && file.size > MAX_BYTES / 3 && (await createImageBitmap(file).catch(() => null));
  if (!bitmap) return file;
  const scale = Math.min(LONGEST_SIDE / Math.max(bitmap.width, bitmap.height), 1);
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
}
