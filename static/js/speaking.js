// Shows a model seat's words as it writes them. It asks only while some seat on the page is at work.
const EVERY = 300;
let words = {};

const speaking = () => [...document.querySelectorAll("[data-words-of]")];

function show() {
  for (const line of speaking()) {
    const text = words[line.dataset.wordsOf] ?? "";
    if (line.textContent === text) continue;
    line.textContent = text;
    line.scrollTop = line.scrollHeight;
  }
}

async function listen() {
  if (speaking().length && !document.hidden) {
    try {
      const reply = await fetch(document.getElementById("debate").dataset.words);
      if (reply.ok) words = { ...words, ...(await reply.json()) };
      show();
    } catch {
      // The page's own indicator says when the server is away.
    }
  }
  setTimeout(listen, EVERY);
}

// A live update draws the seats afresh, without their words.
document.addEventListener("htmx:wsAfterMessage", show);
listen();
