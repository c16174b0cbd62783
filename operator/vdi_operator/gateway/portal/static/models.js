// The types of the API's answers, as far as the portal's modules read them. gateway/api/models.py defines them.

/**
 * @typedef {object} Limits Null means that there is no maximum.
 * @property {string | null} cpu
 * @property {string | null} memory
 * @property {number | null} gpu
 * @property {string | null} homeSize
 */

/**
 * @typedef {object} Template
 * @property {string} name
 * @property {string} displayName
 * @property {string} cpu
 * @property {string} memory
 * @property {number} gpu
 * @property {string} homeSize
 * @property {string | null} homeWarning
 * @property {boolean} backedUp
 * @property {Limits} limits
 * @property {number | null} maxLifetimeSeconds
 * @property {number | null} deleteAfterExpirySeconds
 * @property {string[]} namespaces
 * @property {string[]} warmIn
 * @property {string} suggestedName
 */

/**
 * @typedef {object} Home
 * @property {string} namespace
 * @property {string} name
 * @property {string} title
 * @property {string[]} names
 * @property {string} size
 * @property {string} created
 * @property {string | null} lastUsed
 * @property {boolean} inUse
 * @property {string | null} session
 * @property {string | null} template
 * @property {string | null} unavailable
 */

/**
 * @typedef {object} Backups
 * @property {string | null} lastTime
 * @property {boolean} canRestore
 * @property {boolean} canBrowse
 * @property {string} homePath
 */

/**
 * @typedef {object} Session
 * @property {string} namespace
 * @property {string} name
 * @property {string} uid
 * @property {string} title
 * @property {string} user
 * @property {string} role
 * @property {string} template
 * @property {string} displayName
 * @property {string} phase
 * @property {boolean} stalled
 * @property {string | null} explanation
 * @property {"Kept" | "Deleted" | "Temporary"} home
 * @property {string | null} homeWarning
 * @property {boolean} homeReusable
 * @property {Backups | null} backups
 * @property {string} created
 * @property {string | null} expiresAt
 * @property {string | null} ownExpiresAt
 * @property {string | null} deletesAt
 * @property {boolean} canHibernate
 * @property {string | null} restoreProblem
 * @property {string[]} irreplaceable
 * @property {string | null} cpu
 * @property {string | null} memory
 * @property {number | null} gpu
 * @property {string | null} homeSize
 * @property {string | null} refusedHomeSize
 * @property {Limits | null} limits
 * @property {string | null} timeZone
 * @property {string | null} schedule
 * @property {boolean} scheduleIsOff
 * @property {string | null} nextScheduledStart
 * @property {boolean} stopsWhenIdle
 * @property {string | null} keepAwakeUntil
 * @property {string | null} keepAwakeLimit
 * @property {string[]} appliesAtRestart
 * @property {{user: string, access: string, you: boolean}[] | null} connected
 */

export {};
