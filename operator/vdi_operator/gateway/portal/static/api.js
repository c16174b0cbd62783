// The gateway's JSON API.

const TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  constructor(status, message, field, { suggestion, detail, code } = {}) {
    super(message);
    this.status = status;
    this.field = field;
    this.suggestion = suggestion;
    this.detail = detail;
    this.code = code;
  }

  /** Whether asking again later may help. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

export async function api(method, path, body) {
  let response, answer;
  try {
    response = await fetch(`/api/v1${path}`, {
      method,
      headers: body ? { "Content-Type": "application/json" } : {},
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    // A proxy's error page is not JSON either.
    throw new ApiError(0, "The gateway cannot be reached.");
  }
  if (response.ok) return answer;
  const { message, field } = answer?.error ?? {};
  throw new ApiError(response.status, message ?? `The gateway answered ${response.status}.`, field, answer?.error);
}

export const pathOf = ({ namespace, name }) => `/sessions/${namespace}/${name}`;

export const signInPath = (page) => `/auth/login?${new URLSearchParams({ next: page })}`;

export const inCharge = (session) => session.role === "Owner" || session.role === "Manager";

export const isExpired = (session) => session.phase === "Expired";

export const isStopped = (session) => ["Suspended", "Hibernated", "Expired"].includes(session.phase);

export const isCheckpointing = (session) => session.reason === "Checkpointing";

/** Stopped, but its Pod is not gone yet. */
export const isStopping = (session) =>
  isStopped(session) && ["Stopping", "NodeUnreachable", "HeldByFinalizer"].includes(session.reason);
