/* The native half of Kinds.java's "jni" mode: Java calls C, which calls Java. */
#include <jni.h>

__attribute__((noinline)) void in_between(JNIEnv *environment, jclass kinds)
{
	jmethodID up = (*environment)->GetStaticMethodID(environment, kinds, "up", "()V");

	(*environment)->CallStaticVoidMethod(environment, kinds, up);
}

JNIEXPORT void JNICALL Java_Kinds_down(JNIEnv *environment, jclass kinds)
{
	in_between(environment, kinds);
}
