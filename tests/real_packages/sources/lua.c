// An error leaves the library by longjmp.
#ifdef __cplusplus
#include <lua.hpp>
#else
#include <lauxlib.h>
#include <lualib.h>
#endif

#include "work.h"

static int twice(lua_State* lua) {
    lua_pushinteger(lua, 2 * luaL_checkinteger(lua, 1));
    return 1;
}

void work(void) {
    lua_State* lua = luaL_newstate();
    luaL_openlibs(lua);
    lua_register(lua, "twice", twice);
    MUST(!luaL_dostring(lua, "return _VERSION .. ' ' .. twice(21) .. select(2, pcall(twice, {}))"));
    puts(lua_tostring(lua, -1));
    lua_close(lua);
}
