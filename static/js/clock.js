// Shows times in the reader's zone, and keeps ages and countdowns running.
(() => {
  const UNITS = [
    ["d", 86400],
    ["h", 3600],
    ["m", 60],
    ["s", 1],
  ];

  function span(seconds, parts) {
    const first = UNITS.findIndex(([, size]) => seconds >= size);
    if (first < 0) return "0s";
    return UNITS.slice(first, first + parts)
      .map(([name, size], index) => Math.floor((index ? seconds % UNITS[first][1] : seconds) / size) + name)
      .join(" ");
  }

  const STYLES = {
    age: (moment, past) => span(past, 1),
    ago: (moment, past) => (past < 5 ? "just now" : `${span(past, 1)} ago`),
    left: (moment, past) => `${span(-past, 2)} left`,
    in: (moment, past) => (past > -1 ? "now" : `in ${span(-past, 2)}`),
    date: (moment) => moment.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    exact: (moment) =>
      moment.toLocaleString([], { month: "short", day: "numeric" }) +
      " " +
      moment.toLocaleTimeString([], { hourCycle: "h23" }),
    clock: (moment, past) =>
      Math.abs(past) < 18 * 3600
        ? moment.toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" })
        : moment.toLocaleDateString([], { month: "short", day: "numeric" }),
  };

  function tick() {
    for (const time of document.querySelectorAll("time[data-style]")) {
      const moment = new Date(time.dateTime);
      const text = STYLES[time.dataset.style](moment, (Date.now() - moment) / 1000);
      if (time.textContent !== text) time.textContent = text;
      time.title ||= moment.toLocaleString();
    }
    for (const meter of document.querySelectorAll("progress[data-until]")) {
      meter.value = Math.max(0, (new Date(meter.dataset.until) - Date.now()) / 1000);
    }
  }

  tick();
  setInterval(tick, 1000);
  for (const name of ["region:updated", "htmx:afterSwap"]) document.addEventListener(name, tick);
})();
