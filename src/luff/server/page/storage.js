// What the browser keeps for all its tabs: small values in local storage, and attached files in IndexedDB.

const DAY_MS = 24 * 3600 * 1000;
const overflow = new Map(); // what there was no room for. It lasts as long as this tab.

export const newId = () =>
  [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export const values = {
  get: (key) => JSON.parse(overflow.get(key) ?? localStorage.getItem(key)),

  under(prefix) {
    const keys = new Set([...Object.keys(localStorage), ...overflow.keys()]);
    return [...keys].filter((key) => key.startsWith(prefix)).map(values.get).filter(Boolean);
  },

  set(key, value) {
    try {
      localStorage.setItem(key, JSON.stringify(value));
      overflow.delete(key);
    } catch {
      localStorage.removeItem(key);
      overflow.set(key, JSON.stringify(value));
    }
  },

  remove(key) {
    localStorage.removeItem(key);
    overflow.delete(key);
  },

  /** `listener` hears of what other tabs change. */
  watch(prefix, listener) {
    addEventListener("storage", ({ key }) => key?.startsWith(prefix) && listener(key));
  },
};

addEventListener("beforeunload", (event) => overflow.size && event.preventDefault());

let database = null;

async function transact(mode, act) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("luff");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await database).transaction("files", mode);
  const request = act(transaction.objectStore("files"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** Each is kept as a data URL. Its id begins with the time at which it was added. */
export const files = {
  async add(url) {
    const id = `${Date.now()}-${newId()}`;
    await transact("readwrite", (store) => store.put(url, id));
    return id;
  },

  get: (id) => transact("readonly", (store) => store.get(id)),

  remove: (id) => transact("readwrite", (store) => store.delete(id)),

  /** Remove the old ones that no draft or unsent message names. */
  async sweep() {
    const named = Object.values(localStorage).join();
    for (const id of await transact("readonly", (store) => store.getAllKeys())) {
      if (Date.now() - parseInt(id) > DAY_MS && !named.includes(id)) await files.remove(id);
    }
  },
};
