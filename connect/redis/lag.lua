-- Returns how many entries a group has not finished: those unread and those pending.
-- Then how many the stream has ever had.
-- KEYS: the stream. ARGV: the group.
local function record(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

if redis.call('EXISTS', KEYS[1]) == 0 then return { 0, 0 } end
local info = record(redis.call('XINFO', 'STREAM', KEYS[1]))
for _, group in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  group = record(group)
  if group.name == ARGV[1] then
    local unread = group['entries-read'] and info['entries-added'] - group['entries-read'] or group.lag or info.length
    return { group.pending + math.max(math.min(unread, info.length), 0), info['entries-added'] }
  end
end
return { info.length, info['entries-added'] }
