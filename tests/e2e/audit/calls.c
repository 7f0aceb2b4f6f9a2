/* Three functions that a compiler treats in three ways when it may leave out frame pointers. */
int elsewhere(int value);

int leaf(int value)
{
	return value * 3;
}

int caller(int value)
{
	return elsewhere(value) + 1;
}

/* It keeps more values across calls than there are other registers to hold them. */
int crowded(int a, int b, int c, int d, int e, int f)
{
	int first = elsewhere(a), second = elsewhere(b), third = elsewhere(c);
	int fourth = elsewhere(d), fifth = elsewhere(e), sixth = elsewhere(f);

	return elsewhere(first) * second / third * fourth / fifth * sixth;
}
