-- Turns version 2 of the history into version 3.

-- 'abandoned' or 'gone', if that is why the incident was closed.
ALTER TABLE incidents ADD COLUMN closed_as TEXT;
