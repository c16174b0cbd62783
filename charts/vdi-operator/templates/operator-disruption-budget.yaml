{{ include "vdi.disruptionBudget" (list . "operator" (include "vdi.name" .)) }}
