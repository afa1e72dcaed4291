-- Level 1 finds few matches as short as a word. Stored parts change only when they are merged.
ALTER TABLE calls MODIFY COLUMN words CODEC(ZSTD(4));
-- Level 2 costs the same as level 1.
ALTER TABLE contents MODIFY COLUMN body CODEC(ZSTD(2));
