-- ARGV[1], ARGV[2]  a log, and the longest delay before its visit
-- Reply             the milliseconds until that visit
local at, latest = tonumber(call('ZSCORE', AGENDA, ARGV[1])), after(ARGV[2])
-- A visit that is under way may have read the log already, so it does not count.
if not at or at > latest or at % 2 == 1 then
  at = at and at < latest and at - 1 or latest
  set_visit(ARGV[1], at)
end
return math.max(at - now, 0)
