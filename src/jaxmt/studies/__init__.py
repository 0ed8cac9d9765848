"""A study is a graph of jobs that train, translate and score, each known by a hash of its inputs.

`spec` reads the file, `graph` lists the jobs, and `plan` finds each job's `work` once the jobs that
it needs are done. `runner` does that work, and `analysis` turns it into `results`.
"""
