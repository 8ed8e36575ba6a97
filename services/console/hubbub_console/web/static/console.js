// Keeps the page current, sounds new alarms, and reads the keyboard. Every form also works without it.
const CUT_OFF_AFTER_MS = 10_000;
const REMIND_EVERY_MS = 15_000;
const $ = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Times, in the operator's own zone

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
let clockErrorMs = 0; // of this computer, against the console's

function ago(moment) {
  const seconds = Math.max((Date.now() - clockErrorMs - moment) / 1000, 0);
  const [unit, length] = [["d", 86_400], ["h", 3_600], ["min", 60]].find(([, s]) => seconds >= s) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${unit} ago`;
}

function showTimes(selector = "time") {
  const today = new Date().toDateString();
  for (const time of all(selector)) {
    const moment = new Date(time.dateTime), style = time.dataset.style;
    const date = style === "clock" || moment.toDateString() === today ? "" : `${day.format(moment)} `;
    time.textContent = style === "ago" ? ago(moment) : date + clock.format(moment);
  }
}

// Sound

const soundButton = $("#sound");
let audio, soundedMs = 0;
const wantsSound = () => localStorage.sound === "on";

function showSound() {
  if (wantsSound()) (audio ??= new AudioContext()).onstatechange = showSound;
  const isBlocked = wantsSound() && audio.state !== "running"; // until the page has been touched
  soundButton.textContent = isBlocked ? "Sound: click to allow" : wantsSound() ? "Sound on" : "Sound off";
  soundButton.hidden = false;
}

function chime() {
  soundedMs = Date.now();
  if (!wantsSound() || audio.state !== "running" || $("#player")?.paused === false) return;
  [660, 880].forEach((frequency, note) => {
    const start = audio.currentTime + note * 0.25;
    const tone = new OscillatorNode(audio, { frequency }), gain = new GainNode(audio);
    gain.gain.setValueAtTime(0.3, start).exponentialRampToValueAtTime(0.001, start + 0.6);
    tone.connect(gain).connect(audio.destination);
    tone.start(start);
    tone.stop(start + 0.6);
  });
}

soundButton.addEventListener("click", async () => {
  if (!wantsSound() || audio.state === "running") localStorage.sound = wantsSound() ? "off" : "on";
  showSound();
  await audio?.resume();
  chime();
});

// The live parts of the page

const title = document.title;
const newAlarms = () => Number($("#nav").dataset.new);
const version = (part) => part.dataset.version ?? part.outerHTML.replace(/name="request" value="\w+"/g, "");
const shown = new Map(all("[data-live]").map((part) => [part.id, version(part)]));
let refreshedMs = Date.now(), isRefreshing = false, isStale = false, isPressed = false, source;

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      const options = { redirect: "error", signal: AbortSignal.timeout(CUT_OFF_AFTER_MS) };
      const response = await fetch(document.body.dataset.url, options);
      if (response.status >= 500) return;
      clockErrorMs = Math.round((Date.now() - new Date(response.headers.get("date"))) / 5_000) * 5_000 || 0;
      swapIn(new DOMParser().parseFromString(await response.text(), "text/html"));
      refreshedMs = Date.now();
    }
  } catch {
    // `tick` tells the operator, if it lasts.
  } finally {
    isRefreshing = false;
  }
}

function swapIn(page) {
  if (isPressed) return; // a button must not change between the press and the release
  const focused = document.activeElement.id, before = newAlarms();
  for (const part of all("[data-live]", page)) {
    if (shown.get(part.id) === version(part)) continue;
    shown.set(part.id, version(part));
    document.getElementById(part.id)?.replaceWith(document.importNode(part, true));
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  showTimes();
  if (newAlarms() > before) chime();
}

function connect() {
  // A browser allows a site six connections, so of the hidden tabs only a live page keeps one.
  const isWanted = !document.hidden || location.pathname === "/";
  if (!isWanted) return source?.close();
  if (source && source.readyState !== EventSource.CLOSED) return;
  source = new EventSource("/api/v1/changes");
  source.onmessage = refresh;
}

function tick() {
  connect();
  if (document.hidden && location.pathname !== "/") refreshedMs = Date.now();
  const isCutOff = Date.now() - refreshedMs > CUT_OFF_AFTER_MS;
  $("#cut-off").hidden = !isCutOff;
  document.title = (isCutOff ? "(cut off) " : newAlarms() ? `(${newAlarms()}) ` : "") + title;
  const needsSomebody = isCutOff || newAlarms() || $("#trouble .bad");
  if (needsSomebody && Date.now() - soundedMs > REMIND_EVERY_MS) chime();
  showTimes("time[data-style=ago]");
}

addEventListener("pointerdown", () => {
  isPressed = true;
  setTimeout(() => (isPressed = false), 2_000);
});
addEventListener("pointerup", () => setTimeout(() => (isPressed = false)));
document.addEventListener("visibilitychange", connect);

// The player. Its events do not bubble, and it may come after the page.

addEventListener("timeupdate", ({ target }) => {
  $(".playhead").style.left = `${(100 * target.currentTime) / target.duration}%`;
}, true);

addEventListener("error", async ({ target }) => {
  if (target.id !== "player") return;
  const response = await fetch(target.src);
  $("#unplayable").textContent = response.ok ? "This browser cannot play the clip." : (await response.json()).detail;
  $("#unplayable").hidden = false;
}, true);

addEventListener("click", ({ target, offsetX }) => {
  if (!target.matches(".spectrogram img")) return;
  $("#player").currentTime = ($("#player").duration * offsetX) / target.clientWidth;
  $("#player").play();
});

// The keyboard

addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.key === "Escape") return target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input:not([type=checkbox]), textarea, select")) return;
  const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase(); // whatever Caps Lock says
  const items = all("[data-item]"), step = { j: 1, k: -1 }[key], player = $("#player");
  const control = all("[data-key]").find((it) => it.dataset.key === key)
    ?? all("[data-item-key]", target.closest("article") ?? document.head).find((it) => it.dataset.itemKey === key);
  if (step) items[Math.min(Math.max(items.indexOf(target) + step, 0), items.length - 1)]?.focus();
  else if (event.repeat) return;
  else if (key === "p" && player) player.paused ? player.play() : player.pause();
  else if (control) control.matches("input, textarea") ? control.focus() : control.click();
  else return;
  event.preventDefault();
});

showTimes();
showSound();
soundedMs = Date.now();
tick();
setInterval(tick, 1_000);
