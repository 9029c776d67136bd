clean:
	rm -f *.o

distance: main.o
    cc -o distance main.o

main.o: main.c
	cc -c main.c

geometry.o: geometry.c
	cc -c geometry.c
