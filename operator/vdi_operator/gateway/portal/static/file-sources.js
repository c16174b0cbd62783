// Turns what a person has dropped or picked into a flat list of things to upload.

/**
 * @typedef {object} Item A file, or an empty folder. Other folders come into being with their files.
 * @property {string[]} names Its path below the destination.
 * @property {File | null} file
 * @property {boolean} [unreadable] The browser could not open it.
 */

/** @typedef {Iterable<Item> | AsyncIterable<Item>} Source */

/** A folder picker leaves out empty folders. @param {FileList} files @returns {Item[]} */
export const picked = (files) =>
  Array.from(files, (file) => ({ names: (file.webkitRelativePath || file.name).split("/"), file }));

/** Call this during the drop event, after which the browser empties `transfer`. @param {DataTransfer} transfer */
export function dropped(transfer) {
  const roots = Array.from(transfer.items, (item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  return (async function* () {
    for (const { entry, file } of roots) {
      if (entry?.isDirectory) yield* walk(entry, []);
      else if (file) yield { names: [file.name], file };
    }
  })();
}

/** @param {FileSystemEntry} entry @param {string[]} parents @returns {AsyncGenerator<Item>} */
async function* walk(entry, parents) {
  const names = [...parents, entry.name];
  try {
    if (entry.isFile) {
      const file = await new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle));
      return yield { names, file };
    }
    const children = await childrenOf(/** @type {FileSystemDirectoryEntry} */ (entry));
    if (!children.length) yield { names, file: null };
    for (const child of children) yield* walk(child, names);
  } catch {
    yield { names, file: null, unreadable: true };
  }
}

/** A reader returns a folder in parts, of 100 entries in Chromium. @param {FileSystemDirectoryEntry} folder */
async function childrenOf(folder) {
  const reader = folder.createReader();
  /** @type {FileSystemEntry[]} */
  const children = [];
  for (;;) {
    const part = await new Promise((...settle) => reader.readEntries(...settle));
    if (!part.length) return children;
    for (const child of part) children.push(child);
  }
}
