// The newest events as table rows. Their text is a caller's, so it only ever
// goes into textContent and title.
class EventTable {
  static rows = 100;
  static good = new Set(["allowed", "new", "completed", "reconciled"]);
  static plain = new Set(["duplicate", "in_progress", "failed", "added", "updated", "revoked", "done"]);

  // For each event_type: its label, subject, outcome and detail.
  static readers = {
    rate_limit_decision: (e) => [
      "Rate limit", e.key, e.allowed ? "allowed" : "refused",
      e.degraded ? "the store could not answer"
        : e.allowed ? `cost ${e.cost}, ${e.remaining} of ${e.limit} left` : `retry in ${e.retry_after} s`,
    ],
    rate_limit_summary: (e) => [
      e.face === "rls" ? "Envoy RLS" : "Gateway", e.bucket || e.rule, e.refused ? "refused" : "allowed",
      `${e.allowed} allowed, ${e.refused} refused`,
    ],
    idempotency: (e) => ["Idempotency", e.idempotency_key, e.outcome, e.action],
    quota: (e) => ["Token quota", e.user || e.reservation_id, e.outcome, `${e.input_tokens} in, ${e.output_tokens} out`],
    audit_key_refused: (e) => ["API key", e.source, e.reason, e.face],
    audit_permission_refused: (e) => ["Permission", e.route, "forbidden", `needs ${e.required}`],
    audit_key_change: (e) => ["Key list", "", e.change, ""],
    audit_admin_change: (e) => ["Repair", e.target, "done", `${e.action} by ${e.actor}`],
  };

  paused = false;
  waiting = [];

  constructor(body) {
    this.body = body;
  }

  // Rows are made in draw, so that a flood costs little more than a trickle.
  add(event) {
    if (this.waiting.push(event) > EventTable.rows) this.waiting.shift();
  }

  draw() {
    if (this.paused) return;
    for (const event of this.waiting.splice(0)) this.addRow(event);
    while (this.body.rows.length > EventTable.rows) this.body.lastChild.remove();
  }

  addRow(event) {
    const [label, subject, outcome, detail] = EventTable.readers[event.event_type]?.(event) ?? [event.event_type];
    const time = new Date(event.timestamp).toLocaleTimeString([], {
      hourCycle: "h23", hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3,
    });
    const row = this.body.insertRow(0);
    const texts = [time, label, event.tenant || "–", subject, outcome, detail].map((text) => {
      const span = row.insertCell().appendChild(document.createElement("span"));
      span.textContent = span.title = text ?? "";
      return span;
    });
    const badge = texts[4];
    badge.classList.add("outcome");
    if (!EventTable.plain.has(outcome)) badge.classList.add(EventTable.good.has(outcome) ? "good" : "bad");
  }
}
