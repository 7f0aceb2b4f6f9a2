/* A Node.js addon: down(callback) calls back through a C function. */
#include <node_api.h>

static __attribute__((noinline)) napi_value in_between(napi_env env, napi_value callback)
{
	napi_value result = NULL;

	napi_call_function(env, callback, callback, 0, NULL, &result);
	return result;
}

static napi_value down(napi_env env, napi_callback_info info)
{
	napi_value callback;
	size_t count = 1;

	napi_get_cb_info(env, info, &count, &callback, NULL, NULL);
	return in_between(env, callback) ? callback : NULL;
}

NAPI_MODULE_INIT()
{
	napi_value function;

	napi_create_function(env, "down", NAPI_AUTO_LENGTH, down, NULL, &function);
	napi_set_named_property(env, exports, "down", function);
	return exports;
}
