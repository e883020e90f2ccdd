-- Reads entries next to a seq.
-- ARGV[2], ARGV[3]  the seq, and '1' for the entries after it or '0' for those up to it
-- ARGV[4], ARGV[5]  the most entries, and the most bytes
-- ARGV[6]           how many entries the reader knows of; later ones are left out
-- Reply             {head, batch…}, or {} if the session is missing
local h = load_head()
if not h then return {} end
local known = math.min(ARGV[6], h.count)
local before = math.min(rank(h, tonumber(ARGV[2])), known)
local from, step, count = before, -1, before
if ARGV[3] == '1' then from, step, count = before + 1, 1, known - before end
return add_batch({ encode_head(h) }, h, from, step, math.min(ARGV[4], count), tonumber(ARGV[5]))
