// An LRU cache of decoded frames. Callers prefetch the next frames, so that stepping does not wait.

/** @import { FrameSource, QueryParameters } from "./types.js" */

import { sendRequest } from "./api-client.js";

const MAX_CACHED_PIXELS = 150e6; // 600 MB, or 70 frames of 1080p
const HTTP_NO_CONTENT = 204;
/** @type {Map<string, {pixelCount: number, bitmap?: Promise<ImageBitmap | null>}>} */
const cache = new Map();
let cachedPixelCount = 0;

/**
 * Resolves to the decoded `frame`, or to null if the camera has no image for it.
 * @param {FrameSource} source
 * @param {number} frame
 */
export function loadFrame({ intersection, recording, camera, width, step }, frame) {
  const key = JSON.stringify([intersection, recording, camera, width, frame]);
  const entry = cache.get(key) ?? { pixelCount: 0 };
  cache.delete(key);
  cache.set(key, entry);
  entry.bitmap ??= fetchBitmap({ intersection, recording, camera, width, step, frame }).then(
    (bitmap) => {
      entry.pixelCount = bitmap ? bitmap.width * bitmap.height : 0;
      cachedPixelCount += entry.pixelCount;
      evictOldestFrames();
      return bitmap;
    },
    (error) => {
      cache.delete(key);
      throw error;
    },
  );
  return entry.bitmap;
}

/** @param {QueryParameters} parameters */
async function fetchBitmap(parameters) {
  const response = await sendRequest("frame", parameters);
  return response.status === HTTP_NO_CONTENT ? null : createImageBitmap(await response.blob());
}

function evictOldestFrames() {
  for (const [key, entry] of cache) {
    if (cachedPixelCount <= MAX_CACHED_PIXELS) return;
    cachedPixelCount -= entry.pixelCount;
    if (entry.pixelCount) cache.delete(key);
  }
}
