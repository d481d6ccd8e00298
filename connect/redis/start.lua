-- Makes a consumer group unless it exists, and returns the stream's last id.
-- A group that gale has joined is listed, so that its loss is not taken for a first run.
-- KEYS: the stream, and with a group the list.
-- ARGV: the group, or '' for none; '1' if a missing stream is a mistake; the group's
--       field in the list; '1' if a lost group may be made again.
-- Returns: the id, and 1 if the group was lost.
local stream, group = KEYS[1], ARGV[1]
local info = { ['entries-added'] = 0, length = 0, ['last-generated-id'] = '0-0' }
local kind = redis.call('TYPE', stream).ok
if kind == 'stream' then
  local list = redis.call('XINFO', 'STREAM', stream)
  for i = 1, #list, 2 do info[list[i]] = list[i + 1] end
elseif kind ~= 'none' then
  return redis.error_reply('WRONGTYPE the key holds a ' .. kind .. '; name a stream')
elseif ARGV[2] == '1' then
  return redis.error_reply('NOSTREAM it does not exist; check its name and the database number')
end
local lost = 0
if group ~= '' then
  lost = redis.call('HEXISTS', KEYS[2], ARGV[3])
  for _, found in ipairs(kind == 'stream' and redis.call('XINFO', 'GROUPS', stream) or {}) do
    if found[2] == group then lost = 0 end
  end
  if lost == 1 and ARGV[4] ~= '1' then return { '', 1 } end
  -- What was removed before the group existed is not its loss.
  local removed = string.format('%d', info['entries-added'] - info.length)
  local reply = redis.pcall('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM', 'ENTRIESREAD', removed)
  if reply.err and not string.find(reply.err, '^BUSYGROUP') then return reply end
  redis.call('HSET', KEYS[2], ARGV[3], 1)
end
return { info['last-generated-id'], lost }
