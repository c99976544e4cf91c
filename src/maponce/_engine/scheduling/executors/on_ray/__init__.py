"""Workers as Ray actors.

In the driver, `session` joins the cluster and `pool` keeps one `actor` in each lane. A node need
not share the driver's files, so one more actor, the `gateway`, runs beside the driver and stands
for them. Through it a worker gets rows and writes pieces (`relay`), and checks that the files it
reads on its own node are the driver's too (`mirror`).
"""
