// One side of the strip, moving from the cameras on the left towards the mill on the right.
// Pictures come a few times a second; between them the browser slides the last one along, which costs no drawing.

import { request, sleep } from "./common.js";

const PERIOD_MS = 250;
/** The share of the picture that starts off to the left, to be slid in. */
const HIDDEN = 0.2;
const still = matchMedia("(prefers-reduced-motion: reduce)");

export async function showStrip(figure) {
  const canvas = figure.querySelector("canvas");
  canvas.style.width = `${100 / (1 - HIDDEN)}%`;
  let shownTo = null;
  let slide = null;

  async function next() {
    const reply = await request(`/api/live/${figure.dataset.side}`, { signal: AbortSignal.timeout(4000) });
    const to = Number(reply.headers.get("X-To-M"));
    if (reply.status === 204 || to === shownTo) return;
    const picture = await createImageBitmap(await reply.blob());
    const moved = shownTo === null ? 0 : (to - shownTo) / (picture.height * Number(reply.headers.get("X-Row-M")));
    shownTo = to;
    if (canvas.width !== picture.height || canvas.height !== picture.width) {
      Object.assign(canvas, { width: picture.height, height: picture.width });
    }
    const context = canvas.getContext("2d", { alpha: false });
    context.setTransform(0, 1, -1, 0, canvas.width, 0);
    context.drawImage(picture, 0, 0);
    picture.close();
    const behind = slide ? slide.from * (1 - (slide.animation.effect.getComputedTiming().progress ?? 1)) : 0;
    const from = Math.min(Math.max(behind + moved, 0), HIDDEN);
    slide?.animation.cancel();
    slide = null;
    // A fast strip would only shudder, so it goes from picture to picture.
    if (moved > HIDDEN || still.matches) return;
    // A few steps a period look smooth, and spare a browser without a graphics card.
    const frames = { transform: [`translateX(${-100 * from}%)`, "translateX(0)"] };
    slide = { from, animation: canvas.animate(frames, { duration: 1.2 * PERIOD_MS, easing: "steps(9)" }) };
  }

  for (;;) {
    // A failure needs no message here: the page says when the station is out of reach.
    await Promise.all([document.hidden || next().catch(() => {}), sleep(PERIOD_MS)]);
  }
}
