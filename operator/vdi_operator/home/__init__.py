"""Backs up and restores homes, with Jobs that run restic.

There are two pure planners, `backup_plan.py` for a VDIHomeBackup and `restore_plan.py` for a VDIRestore. One
reconciler carries out the plans of both. Nothing in `session/` waits for them, so no Job can keep a desktop from
starting: a Job that is in a desktop's way is deleted.

A Job's life is five writes, and the operator may crash after any of them:

1. The Job is created, suspended, and then its Secret. A Job that no status names is deleted.
2. Its owner's status names it, in `jobUid`.
3. It is resumed.
4. Its result, from the Pod's termination message, replaces `jobUid` in that status.
5. It is deleted, and its Secret with it.
"""
