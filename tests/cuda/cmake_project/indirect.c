int use_the_driver(void);

int main(void) { return use_the_driver(); }
