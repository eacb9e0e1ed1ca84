// Questions to Python. All that is drawn comes from its answers.

function revive(key, value) {
  if (typeof value?.$floats !== "string") return value;
  const text = atob(value.$floats), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float64Array(bytes.buffer);
}

/** The answer, or `{error}`. Once `signal` is aborted it is null, and Python stops working on it. */
export async function ask(name, question = {}, signal = undefined) {
  try {
    const response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(question),
      signal,
    });
    const text = await response.text();
    return signal?.aborted ? null : JSON.parse(text, revive);
  } catch {
    if (signal?.aborted) return null;
    return { error: "The server does not answer. Start `slsforge playground` again, and reload." };
  }
}
