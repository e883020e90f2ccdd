-- Follows touch.lua, and reads the newest entries.
-- ARGV[3], ARGV[4]  the most entries, and the most bytes
-- Reply             {Redis's time, head, batch…}, or the time alone if the session is missing
if not h then return { now } end
return add_batch({ now, encode_head(h) }, h, h.count, -1, math.min(ARGV[3], h.count), tonumber(ARGV[4]))
