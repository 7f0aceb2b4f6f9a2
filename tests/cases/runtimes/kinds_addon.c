/* A Node.js addon: down(callback) calls back through a C function. */
#include <stddef.h>

/* Node-API's ABI is stable, and its handles are opaque pointers. */
int napi_call_function(void *env, void *self, void *function, size_t count, void *const *arguments,
		       void **result);
int napi_get_cb_info(void *env, void *info, size_t *count, void **arguments, void **self,
		     void **data);
int napi_create_function(void *env, const char *name, size_t length, void *(*body)(void *, void *),
			 void *data, void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
void *napi_register_module_v1(void *env, void *exports);

static __attribute__((noinline)) void *in_between(void *env, void *callback)
{
	void *result = NULL;

	napi_call_function(env, callback, callback, 0, NULL, &result);
	return result;
}

static void *down(void *env, void *info)
{
	void *callback;
	size_t count = 1;

	napi_get_cb_info(env, info, &count, &callback, NULL, NULL);
	return in_between(env, callback) ? callback : NULL;
}

void *napi_register_module_v1(void *env, void *exports)
{
	void *function;

	napi_create_function(env, "down", 4, down, NULL, &function);
	napi_set_named_property(env, exports, "down", function);
	return exports;
}
