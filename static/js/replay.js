// Steps through the frames of a finished run. Whatever has data-first shows from that frame to its data-last.
(() => {
  const replay = document.getElementById("replay");
  if (!replay) return;
  const PACE = 800;
  const slider = replay.querySelector("[type=range]");
  const button = replay.querySelector("[data-plays]");
  let timer;

  function show(wanted) {
    slider.value = wanted;
    const frame = slider.valueAsNumber;
    for (const part of replay.querySelectorAll("[data-first]")) {
      part.hidden = frame < Number(part.dataset.first) || frame > Number(part.dataset.last);
    }
    replay.querySelector("[data-position]").textContent = frame;
    replay.style.setProperty("--unplayed", `${100 - (100 * frame) / slider.max}%`);
    if (slider.value === slider.max) play(false);
  }

  function play(playing) {
    clearInterval(timer);
    timer = playing && setInterval(() => show(slider.valueAsNumber + 1), PACE);
    button.querySelector("span").textContent = playing ? "Pause" : "Play";
    button.querySelector("use").setAttribute("href", playing ? "#i-pause" : "#i-play");
  }

  function go(frame) {
    play(false);
    show(frame);
  }

  button.addEventListener("click", () => {
    if (slider.value === slider.max) show(1);
    play(!timer);
  });
  slider.addEventListener("input", () => go(slider.value));
  for (const mover of replay.querySelectorAll("[data-moves]")) {
    mover.addEventListener("click", () => go(slider.valueAsNumber + Number(mover.dataset.moves)));
  }
  show(1);
})();
