// The bucket's level as a line, above bars of the requests in each half second.
class Chart {
  static span = 30_000;
  static slot = 500;
  // A longer silence is an outage, and is left blank.
  static gap = 3_000;

  levels = [];
  slots = new Map();

  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
  }

  addLevel(tokens, limit) {
    const at = performance.now();
    this.levels.push({ at, tokens, limit });
    while (this.levels[0].at < at - Chart.span - Chart.gap) this.levels.shift();
  }

  addDecision(allowed) {
    const slot = Math.floor(performance.now() / Chart.slot) * Chart.slot;
    const counts = this.slots.get(slot) ?? { allowed: 0, refused: 0 };
    counts[allowed ? "allowed" : "refused"]++;
    this.slots.set(slot, counts);
  }

  draw() {
    const { canvas, pen } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);

    const style = getComputedStyle(canvas);
    const now = performance.now();
    const most = Math.max(1, ...this.levels.map((level) => level.limit));
    const box = { left: 40, right: width - 6, top: 8, bottom: height - 72, floor: height - 22 };
    const view = {
      ...box, now, most,
      colour: (name) => style.getPropertyValue(`--${name}`),
      x: (at) => box.right - ((now - at) / Chart.span) * (box.right - box.left),
      y: (share) => box.bottom - share * (box.bottom - box.top),
    };
    this.drawAxes(view);
    pen.beginPath();
    pen.rect(box.left, 0, width, height);
    pen.clip();
    this.drawLevels(view);
    this.drawDecisions(view);
  }

  drawAxes({ left, right, floor, now, most, colour, x, y }) {
    const { pen } = this;
    const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
    pen.font = "11px system-ui, sans-serif";
    pen.textAlign = "right";
    for (const share of [0, 0.5, 1]) {
      pen.fillStyle = colour("line");
      pen.fillRect(left, Math.round(y(share)), right - left, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(compact.format(most * share), left - 8, y(share) + 4);
    }
    pen.fillText("calls", left - 8, floor - 12);
    for (let ago = 0; ago < Chart.span; ago += 5_000) {
      pen.textAlign = ago ? "center" : "right";
      pen.fillText(ago ? `${ago / 1000} s` : "now", x(now - ago), floor + 17);
    }
  }

  drawLevels({ bottom, most, colour, x, y }) {
    const { pen, levels } = this;
    const line = new Path2D();
    const area = new Path2D();
    levels.forEach((level, i) => {
      const point = [x(level.at), y(level.tokens / most)];
      if (level.at - (levels[i - 1]?.at ?? -Infinity) > Chart.gap) {
        line.moveTo(...point);
        area.moveTo(point[0], bottom);
      }
      line.lineTo(...point);
      area.lineTo(...point);
      if ((levels[i + 1]?.at ?? Infinity) - level.at > Chart.gap) area.lineTo(point[0], bottom);
    });
    pen.fillStyle = pen.strokeStyle = colour("accent");
    pen.globalAlpha = 0.12;
    pen.fill(area);
    pen.globalAlpha = 1;
    pen.lineWidth = 2;
    pen.lineJoin = "round";
    pen.stroke(line);
  }

  drawDecisions({ bottom, floor, now, colour, x }) {
    const { pen, slots } = this;
    const busiest = Math.max(10, ...[...slots.values()].map((counts) => counts.allowed + counts.refused));
    for (const [at, counts] of slots) {
      if (at < now - Chart.span - Chart.slot) slots.delete(at);
      let base = floor;
      for (const [count, tone] of [[counts.allowed, "good"], [counts.refused, "bad"]]) {
        const tall = count && Math.max(3, (count / busiest) * (floor - bottom - 10));
        base -= tall;
        pen.fillStyle = colour(tone);
        pen.fillRect(x(at), base, x(at + Chart.slot) - x(at) - 3, tall);
      }
    }
  }
}
