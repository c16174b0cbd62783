"""Who is connected to each desktop, across replicas.

Each replica holds a Lease, which owns one more Lease for each of its connections. A connection counts only while its
replica's Lease exists. So one write renews all of a replica's connections, and one deletion ends them, after which
the garbage collector cleans up.

Nobody but the owner may use a desktop unseen. Anyone else's connection waits until it has been recorded, and is
closed before the other replicas would take its replica for dead.
"""
