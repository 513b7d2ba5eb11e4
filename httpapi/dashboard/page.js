const byId = (id) => document.getElementById(id);
const chart = new Chart(byId("chart"));
const table = new EventTable(byId("events"));
const form = document.querySelector("form");
const totals = { allowed: 0, refused: 0 };

function say(id, text, tone = "") {
  Object.assign(byId(id), { textContent: text, className: tone });
}

// Addresses are relative, so that the page works under a proxy's prefix.
async function api(name, options) {
  const response = await fetch(`dashboard/api/${name}`, options);
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

// Levels come on both streams, so one may have been overtaken by a later one.
let newestLevel = 0;
function showLevel(tokens, limit, at) {
  if (at < newestLevel && at > newestLevel - Chart.gap) return;
  newestLevel = at;
  chart.addLevel(tokens, limit);
  say("tokens", tokens.toLocaleString());
  say("limit", limit.toLocaleString());
}

function showEvent(event) {
  table.add(event);
  if (event.event_type !== "rate_limit_decision" || event.tenant) return; // only the demo bucket has no tenant
  const outcome = event.allowed ? "allowed" : "refused";
  say(outcome, (++totals[outcome]).toLocaleString());
  chart.addDecision(event.allowed);
  if (!event.degraded) showLevel(event.remaining, event.limit, Date.parse(event.timestamp));
}

function showProfile(profile) {
  for (const input of form.querySelectorAll("input")) input.value = profile[input.name];
}

async function send(count, button) {
  button.disabled = true;
  try {
    const answers = await Promise.all(Array.from({ length: count }, () => api("check", { method: "POST" })));
    const refused = answers.filter((answer) => !answer.allowed);
    const wait = Math.max(...refused.map((answer) => answer.retryAfter));
    if (refused.length) say("outcome", `${refused.length} of ${count} refused; retry in ${wait} s`, "bad");
    else say("outcome", `${count} allowed`, "good");
  } catch (error) {
    say("outcome", error.message, "bad");
  }
  button.disabled = false;
}

async function save(event) {
  event.preventDefault();
  const profile = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, Number(value)]));
  try {
    showProfile(await api("config", { method: "POST", body: JSON.stringify(profile) }));
    say("saved", "Applied", "good");
  } catch (error) {
    say("saved", error.message, "bad");
  }
}

// A browser allows six connections to a host, so a hidden tab gives up its two.
let streams = [];
function connect() {
  for (const stream of streams) stream.close();
  if (document.hidden) return;
  streams = [
    listen("dashboard/api/stats", (level) => showLevel(level.tokensRemaining, level.limit, level.timestamp)),
    listen("v1/ratelimit/dashboard/stats", showEvent),
  ];
}

function listen(address, show) {
  const stream = new EventSource(address);
  stream.onmessage = (message) => show(JSON.parse(message.data));
  stream.onopen = stream.onerror = () => {
    const live = streams.every((each) => each.readyState === EventSource.OPEN);
    say("link", live ? "Live" : "Connecting", live ? "good" : "");
  };
  return stream;
}

byId("one").onclick = (event) => send(1, event.target);
byId("burst").onclick = (event) => send(50, event.target);
byId("pause").onclick = (event) => {
  event.target.ariaPressed = table.paused = !table.paused;
  event.target.textContent = table.paused ? "Resume" : "Pause";
};
form.onsubmit = save;
document.onvisibilitychange = connect;

connect();
// An EventSource tries again by itself after a break, but not after a refusal.
setInterval(() => streams.some((stream) => stream.readyState === EventSource.CLOSED) && connect(), 3000);
setInterval(() => {
  if (document.hidden) return;
  chart.draw();
  table.draw();
}, 100);
api("config").then(showProfile, (error) => say("saved", error.message, "bad"));
