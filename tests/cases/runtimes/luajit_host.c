/*
 * why: LuaJIT inside a host, with a VM on each thread, and another VM called from within that one
 * expect: serve;lua_pcall;...;outer;enter;enter_other;lua_pcall;...;inner
 */
#include <pthread.h>
#include <stdlib.h>

#include <luajit-2.1/lauxlib.h>
#include <luajit-2.1/lualib.h>

static const char outer_text[] = "local function outer() enter() end outer()";
static const char inner_text[] =
	"local function inner(stop)\n"
	"  local x = 0\n"
	"  while os.clock() < stop do for i = 1, 1e5 do x = x + math.sin(i) end end\n"
	"end\n"
	"inner(...)";
static double seconds;

static lua_State *load(const char *text)
{
	lua_State *vm = luaL_newstate();

	luaL_openlibs(vm);
	if (luaL_loadstring(vm, text))
		abort();
	return vm;
}

static int enter_other(lua_State *caller)
{
	lua_State *vm = load(inner_text);

	(void)caller;
	lua_pushnumber(vm, seconds);
	if (lua_pcall(vm, 1, 0, 0))
		abort();
	lua_close(vm);
	return 0;
}

static void *serve(void *unused)
{
	lua_State *vm = load(outer_text);

	lua_register(vm, "enter", enter_other);
	if (lua_pcall(vm, 0, 0, 0))
		abort();
	lua_close(vm);
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t threads[2];

	seconds = count > 1 ? strtod(arguments[1], NULL) : 1;
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, serve, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
