/* Debian's Lua: an interpreter loop, recursion through C, and errors that longjmp. */
#include "workload.h"

#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>

int exercise_lua(void)
{
    static const char script[] = "local t = setmetatable({}, {__index = function(_, k) return #k end})\n"
                                 "for w in ('say why you stop'):gmatch('%a+') do t[#t + 1] = w:upper() end\n"
                                 "table.sort(t, function(a, b) return a > b end)\n"
                                 "local ok, why = pcall(function() return t.abc // 0 end)\n"
                                 "local next = coroutine.wrap(function(n) coroutine.yield(n * 1.5 % 4) end)\n"
                                 "local s = ('%5.1f %s'):format(next(3), table.concat(t, ',')):gsub('Y', 'y')\n"
                                 "assert(not ok and why:find('attempt') and #s > 9)";
    lua_State *state = luaL_newstate();
    luaL_requiref(state, LUA_GNAME, luaopen_base, 1);
    luaL_requiref(state, LUA_STRLIBNAME, luaopen_string, 1);
    luaL_requiref(state, LUA_TABLIBNAME, luaopen_table, 1);
    luaL_requiref(state, LUA_COLIBNAME, luaopen_coroutine, 1);
    int failed = luaL_dostring(state, script);
    lua_close(state);
    return failed;
}
