# src/shard/append.c: a write that read rows is logged after entries that it has not read.
s/\.only_at = group->read_up_to/.only_at = 0/
